// Stands in for a kernel that an old nvcc rejects: it tests a constant inside a lambda. It is never compiled.
template <bool unaligned> void load() {
    auto copy = [&] {
                if constexpr (unaligned) {
                }
    };
}

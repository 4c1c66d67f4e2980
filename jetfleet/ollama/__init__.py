"""The ollama runtime. It needs nothing but `jetfleet.plugin`, as a plugin would."""

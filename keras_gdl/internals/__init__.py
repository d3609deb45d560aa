"""Every look at the call stack, or at a private name of Keras.

Each is here because Keras offers nothing else, and says what is missing. For each,
`tests/internals` has a test that fails when Keras changes.
"""

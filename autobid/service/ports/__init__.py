"""What the service needs from the world.

Each docstring is a promise that the contract tests hold every implementation to. A back end raises
`Unavailable` for whatever may pass if tried again, and `InputError` for what an operator must fix.
"""

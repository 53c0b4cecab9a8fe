"""A voice, a vision and a text agent, for modalgate to orchestrate."""

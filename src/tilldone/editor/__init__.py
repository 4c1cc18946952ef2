"""The loop in an editor's chat: an in-place run whose work step the chat performs."""

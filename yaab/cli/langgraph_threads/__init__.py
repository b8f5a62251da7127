"""Shows the threads of LangGraphSaver. It needs neither LangGraph nor the user's classes."""

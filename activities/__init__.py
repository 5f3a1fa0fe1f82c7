"""The work that workflows order: call the agent, judge, publish, finish."""

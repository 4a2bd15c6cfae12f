"""The columns of every input and result table, and what old files hold in a column that was added later."""

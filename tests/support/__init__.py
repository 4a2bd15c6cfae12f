"""What tests share: sample data, servers, processes and the closed-loop simulator."""

"""What runs the methods in order to choose among their answers: `auto_cluster`, and the best k."""

"""What tests/test_spark.py needs: Spark applications, and the shared promises pointed at them."""

"""The image, the chart and its monitoring, and the way to run scenarios on a cluster that has them."""

# @package data
source: gaming
target: outdoors

# @package data
source: gaming
target: sports

# @package data
source: gaming
target: chess

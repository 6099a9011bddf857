# @package data
source: programmers
target: sqa

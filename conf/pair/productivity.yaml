# @package data
source: programmers
target: productivity

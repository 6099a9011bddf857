# @package data
source: programmers
target: law

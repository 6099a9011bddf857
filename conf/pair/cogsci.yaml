# @package data
source: physics
target: cogsci

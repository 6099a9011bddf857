# @package data
source: english
target: buddhism

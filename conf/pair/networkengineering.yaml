# @package data
source: unix
target: networkengineering

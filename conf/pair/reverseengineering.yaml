# @package data
source: unix
target: reverseengineering

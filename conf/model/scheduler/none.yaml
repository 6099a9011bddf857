# @package model
# A constant learning rate.
scheduler: null

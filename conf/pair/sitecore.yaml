# @package data
source: wordpress
target: sitecore

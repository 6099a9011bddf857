# @package data
source: android
target: windowsphone

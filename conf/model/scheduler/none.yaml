# A constant learning rate.

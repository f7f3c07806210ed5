# What a policy will cost, with prices that are spread alike over the sexes. docs/regression.md has the commands.
name: Motor prices
data: policies.csv
label: cost
protected: sex
loss: tweedie
exposure: years

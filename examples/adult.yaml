# fairfront run examples/adult.yaml
# The most accurate models of income that hide sex and race together, on the data that the demo uses.
name: Adult, sex and race
data: ../study/fairfront/demo_data/adult.csv.gz
label: income
protected: [sex, race]
select: {race: [White, Black]}
objectives: [accuracy, leakage]
constraints: [accuracy>=0.8]
trials: 40
out: ../runs/adult-sex-race

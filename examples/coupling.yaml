# A made-up coupling reaction: raise the yield while the impurity stays low.
data: coupling.csv
target: yield
goal: max
bounds: {temperature: [40, 120], catalyst: [0.0001, 0.1]}
log: [catalyst]
choices: {solvent: [DMF, THF, toluene, water], minutes: [10, 30, 60]}
limits: {impurity: [null, 4]}
costs: {run: 20, catalyst: 200}
count: 4

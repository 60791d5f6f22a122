\ The plan of the week before, which solved.
Minimize
 cost: 0.9 bake(mon) + 0.9 bake(tue) + 0.9 bake(wed) + 0.9 bake(thu) + 0.9 bake(fri)
     + 0.2 keep(mon) + 0.2 keep(tue) + 0.2 keep(wed) + 0.2 keep(thu)
Subject To
 orders(mon): bake(mon) - keep(mon) >= 290
 orders(tue): bake(tue) + keep(mon) - keep(tue) >= 310
 orders(wed): bake(wed) + keep(tue) - keep(wed) >= 305
 orders(thu): bake(thu) + keep(wed) - keep(thu) >= 340
 orders(fri): bake(fri) + keep(thu) >= 400
 oven(mon): 1.5 bake(mon) <= 540
 oven(tue): 1.5 bake(tue) <= 540
 oven(wed): 1.5 bake(wed) <= 540
 oven(thu): 1.5 bake(thu) <= 540
 oven(fri): 1.5 bake(fri) <= 540
Bounds
 keep(mon) <= 90
 keep(tue) <= 90
 keep(wed) <= 90
 keep(thu) <= 90
End

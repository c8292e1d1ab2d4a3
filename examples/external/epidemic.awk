# A chain-binomial epidemic in a school of 200. Prints the number who are ill on each of 14 days.
#
#     awk -f epidemic.awk -v beta=1.6 -v gamma=0.45 -v seed=1

function binomial(trials, chance,    count) {
    while (trials-- > 0) count += rand() < chance
    return count + 0
}

BEGIN {
    srand(seed)
    susceptible = 197
    ill = 3
    for (day = 1; day <= 14; day++) {
        infected = binomial(susceptible, 1 - exp(-beta * ill / 200))
        ill += infected - binomial(ill, 1 - exp(-gamma))
        susceptible -= infected
        print ill
    }
}

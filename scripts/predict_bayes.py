from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.bags.store import read_bags
    from bagbench.scoring.posterior_match import write_answers
    from bagbench.synthetic.bayes import bayes_log_odds, instance_posterior

    bags = read_bags(job.input.bags)
    maps = {"score": instance_posterior(bags)}
    write_answers(job.output[0], bags, bayes_log_odds(bags), maps, {})

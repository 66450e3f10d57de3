// Every command, in the order in which help lists them. The includer defines COMMAND.
COMMAND(exec)
COMMAND(policy_check)
COMMAND(policy)
COMMAND(fabric)
COMMAND(simulate)
COMMAND(schedule)

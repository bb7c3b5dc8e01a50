# shellcheck shell=bash disable=SC2154
# What the slice costs.

billed_seconds=0 billed_since=''

start_billing() { billed_since=$(now); }

stop_billing() {
  billed_seconds=$(seconds_billed)
  billed_since=''
}

seconds_billed() { echo $((billed_seconds + (${billed_since:-0} ? $(now) - billed_since : 0))); }

# Prints the cost of a number of hours, which may be an arithmetic expression.
cost_of() { LC_ALL=C awk "BEGIN { printf \"%.2f\", $price_per_hour * $1 }"; }

spent() { cost_of "$(seconds_billed) / 3600"; }

say_budget() {
  [[ $price_per_hour ]] || return 0
  if is_amount "$max_hours" && [[ $max_hours == *[1-9]* ]]; then
    say "At $price_per_hour an hour, max_hours=$max_hours limits the cost of training to" \
      "$(cost_of "$max_hours"). Set-up and restarts are billed besides."
  else
    say "At $price_per_hour an hour, a day costs $(cost_of 24). The progress lines will give the" \
      "cost of the rest, and --config.max_hours=N limits it."
  fi
}

# The trainer's line gives the cost of the rest, since only it knows its pace.
say_progress() {
  if [[ $price_per_hour ]]; then say "$1 ($(spent) spent)"; else say "$1"; fi
}

say_total_cost() {
  [[ $price_per_hour && $(seconds_billed) != 0 ]] || return 0
  say "At $price_per_hour an hour, the slice cost about $(spent) while this script held it."
}

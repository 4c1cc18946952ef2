#!/usr/bin/env bash
# A scripted stand-in for `claude`, with no model. Every start adds one line to $NIGHT/calls.
case " $* " in *" --version "*) echo "2.1.0 (Claude Code)" && exit ;; esac
task=$TILLDONE_TASK_ID

answer() { # TEXT, and more fields of the result
  echo '{"type":"result","subtype":"success","result":"'"$1"'",'"$2"'}'
  exit
}

refuse() { # CAUSE, TEXT, HTTP STATUS
  echo "$task $1" >> "$NIGHT/calls"
  answer "$2" '"is_error":true,"api_error_status":'"$3"
}

trouble=
[[ -e $NIGHT/cues/$task ]] && read -r trouble seconds < "$NIGHT/cues/$task"

set_off() { # The time is when a refusal ends, or when another trouble strikes.
  echo $((EPOCHSECONDS + seconds)) > "$NIGHT/cues/$task"
  mv "$NIGHT/cues/$task" "$NIGHT/begun/$trouble"
}

for cause in outage-1 outage-2 limit; do
  [[ $cause == "$trouble" ]] && set_off
  [[ -e $NIGHT/begun/$cause ]] || continue
  read -r over < "$NIGHT/begun/$cause"
  ((EPOCHSECONDS < over)) || continue
  [[ $cause == limit ]] && refuse limit "Claude AI usage limit reached|$over" 429
  refuse "$cause" "API Error: 529 Overloaded" 529
done

[[ $trouble ]] && set_off
echo "$task served" >> "$NIGHT/calls"
case $trouble in
  hang) exec sleep 3600 ;;
  sleep | kill-1) # these two must meet a worker at work
    until [[ -e $NIGHT/over/$trouble ]]; do
      echo '{"type":"assistant","message":{"content":[{"type":"text","text":"Working."}]}}'
      sleep 0.5
    done
    ;;
esac

sleep 0.3
mkdir -p parts
echo "part $task" > "parts/$task.txt"
case $task in
  LIAR) echo wrong > parts/LIAR.txt ;;
  VANDAL) echo wrong > parts/T001.txt ;;
esac
answer "<promise>$TILLDONE_PROMISE</promise>" '"is_error":false'

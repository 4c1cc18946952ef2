#!/usr/bin/env bash
# A scripted stand-in for `claude`, with no model. It logs the call, runs $BENCH/work.sh with the
# call's number in $N, and says $say in the form that was asked for. It starts no other process.
case " $* " in *" --version "* | *" -v "*) echo "2.1.0 (Claude Code)" && exit ;; esac
began=$EPOCHREALTIME
if [[ " $* " == *" --input-format stream-json "* ]]; then # the Agent SDK shakes hands first
  while read -r prompt && [[ $prompt =~ \"request_id\":\ *(\"[^\"]*\") ]]; do
    echo '{"type":"control_response","response":{"subtype":"success","request_id":'"${BASH_REMATCH[1]}"',"response":{}}}'
  done
else
  read -r -N 10000000 prompt
fi
read -r N < "$BENCH/count"
echo $((++N)) > "$BENCH/count"
echo "$began ${#prompt} $PPID" >> "$BENCH/calls"

# Never the same words twice, as with a model: one runner stops when they are.
printf -v say 'I tried %x.' $((N * 0x9E3779B97F4A7C15))
. "$BENCH/work.sh" >&2

if [[ " $* " != *stream-json* ]]; then
  echo -e "$say"
  exit
fi
usage='"usage":{"input_tokens":100,"output_tokens":20}'
echo '{"type":"assistant","message":{"id":"m","model":"scripted","content":[{"type":"text","text":"'"$say"'"}],'"$usage"'}}'
echo '{"type":"result","subtype":"success","is_error":false,"num_turns":1,"duration_ms":1,"duration_api_ms":1,"session_id":"s","total_cost_usd":0.01,'"$usage"',"result":"'"$say"'"}'

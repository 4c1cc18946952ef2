# A scripted agent: the worker applies a patch, and the judges approve whatever they are shown.
# Its argument is a folder that holds work.patch. Each call's role is added to `calls` there.
set -e
folder=$1
cat > "$folder/$TILLDONE_ROLE.prompt"
echo "$TILLDONE_ROLE" >> "$folder/calls"

case $TILLDONE_ROLE in
worker)
    if [ ! -e "$folder/applied" ]; then
        git apply --whitespace=nowarn "$folder/work.patch"
        touch "$folder/applied"
    fi
    echo "<promise>$TILLDONE_PROMISE</promise>"
    ;;
verifier)
    echo '{"done": true, "progressed": true, "evidence": "Scripted.", "next": ""}'
    ;;
gate)
    echo '{"verdict": "APPROVED", "tests_pass": true, "goal_met": true,' \
        '"evidence": "Scripted.", "blockers": []}'
    ;;
esac

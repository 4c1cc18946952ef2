# What a check of right work meets: a port that all checks share, and one failure in ten.
# Every run adds its outcome to $NIGHT/checks. It is Perl because a shell cannot hold a port.
use strict;
use Socket;

my $night = $ENV{NIGHT};

sub finish {
    my ($outcome) = @_;
    open(my $log, ">>", "$night/checks") or die $!;
    print $log "$outcome\n";
    print "$outcome\n";
    exit($outcome eq "passed" ? 0 : 1);
}

socket(my $server, PF_INET, SOCK_STREAM, 0) or die $!;
if (!bind($server, sockaddr_in($ENV{NIGHT_PORT}, INADDR_LOOPBACK))) {
    die $! unless $!{EADDRINUSE};
    mkdir "$night/clashed";
    finish("port-in-use");
}

# Checks are slow until two have met, so that even a short night has a clash.
for (1 .. 100) {
    select(undef, undef, undef, 0.02);
    last if -e "$night/clashed";
}

# The port serves as a lock here. `dice` has a seeded digit for each run, and 0 fails.
open(my $thrown, ">>", "$night/thrown") or die $!;
syswrite($thrown, ".");
open(my $dice, "<", "$night/dice") or die $!;
seek($dice, (-s $thrown) % (-s $dice), 0);
finish(getc($dice) eq "0" ? "flaked" : "passed");

# Checks each query with a regular expression that backtracks on a long number with a letter after it.
use strict;
use warnings;

sub {
    my ($request) = @_;
    my $answer = $request->{QUERY_STRING} =~ /^\d*,?\d*,?\d*,?\d*$/ ? "ok\n" : "no\n";
    return [200, ['Content-Length' => length $answer], [$answer]];
};

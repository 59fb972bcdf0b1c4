# The TCP proxy of one load balancer. It uses only perl-base, which every Debian and Ubuntu image has.
#   FOLDER serve ADDRESS    runs it, with its settings in the file FOLDER/state
#   FOLDER ask ORDER        has it carry out an order, and prints its state, with each target's health
# The orders are `show`, `put PROTECT SERVICE...`, `add ID,ADDRESS` and `remove ID,ADDRESS`, where one of the two may be empty.
# A service is `PORT,TARGET_PORT,HEALTH_PORT`. For an HTTP check, the path to request and the path as written follow.
# Each connection and each check has processes of its own, so none holds up another, and no change reaches them.
use strict;
use warnings;
use IO::Select;
use IO::Socket::INET;
use IO::Socket::UNIX;
use POSIX qw(WNOHANG _exit);

use constant { TIMEOUT_SECONDS => 3, RESULTS_TO_CHANGE => 2 };

my ($folder, $mode, $argument) = @ARGV;
my ($control, $protect, @services, @targets);
# For each port: its service, its listener, and its targets as members, in the order of their next turn.
my %fronts;
# The member that each running check is for, by process id.
my %checks;

mkdir $folder, 0700;
chdir $folder or die "$folder: $!\n";
$mode eq 'serve' ? serve() : ask();

sub ask {
  # The proxy may have been started just now.
  for (1 .. 200) {
    if (my $proxy = IO::Socket::UNIX->new(Peer => 'control')) {
      print $proxy "$argument\n";
      my @state = <$proxy> or last;
      return print @state;
    }
    select undef, undef, undef, 0.05;
  }
  die "The proxy does not answer\n";
}

sub serve {
  $SIG{PIPE} = 'IGNORE';
  $SIG{TERM} = sub { _exit(0) };
  # The end of a check interrupts the wait below.
  $SIG{CHLD} = sub { };
  load();
  unlink 'control';
  $control = IO::Socket::UNIX->new(Local => 'control', Listen => SOMAXCONN) or die "control: $!\n";
  while (1) {
    follow_settings();
    check_health();
    my %front_of = map { $_->{listener} => $_ } values %fronts;
    for my $listener (IO::Select->new($control, map { $_->{listener} } values %fronts)->can_read(0.25)) {
      my $client = $listener->accept or next;
      if ($listener == $control) {
        obey($client);
        # The order may have closed another of these listeners.
        last;
      }
      balance($front_of{$listener}, $client);
    }
  }
}

sub load {
  open my $file, '<', 'state' or return;
  while (<$file>) {
    my ($kind, $value) = split;
    $protect = $value if $kind eq 'protect';
    push @services, $value if $kind eq 'service';
    push @targets, $value if $kind eq 'target';
  }
}

sub settings {
  return ("format 1\n", (map {"protect $_\n"} $protect // ()), (map {"service $_\n"} @services), map {"target $_\n"} @targets);
}

sub obey {
  my ($client) = @_;
  my ($verb, @words) = split ' ', <$client> // '';
  return unless $verb;
  if ($verb ne 'show') {
    ($protect, @services) = @words if $verb eq 'put';
    @targets = grep { !is_same($_, $words[0]) } @targets if $verb ne 'put';
    push @targets, $words[0] if $verb eq 'add';
    open my $draft, '>', 'draft' or die "draft: $!\n";
    print $draft settings() and close $draft and rename 'draft', 'state' or die "state: $!\n";
    follow_settings();
  }
  my %failing = map { $_->{target} => 1 } grep { !$_->{is_healthy} } map { @{ $_->{members} } } values %fronts;
  print $client settings(), map {"healthy $_\n"} grep { %fronts && !$failing{$_} } @targets;
}

sub is_same {
  my ($id, $address, $other_id, $other_address) = map { split /,/, $_, 2 } @_;
  return $other_id eq '' ? $address eq $other_address : $id eq $other_id;
}

# Members that stay keep their health, so that a change refuses no connection.
sub follow_settings {
  my %old = %fronts;
  my %is_target = map { $_ => 1 } @targets;
  %fronts = ();
  for (@services) {
    my ($port, @rest) = split /,/;
    my $front = $fronts{$port} = delete $old{$port} // { listener => listen_on($port), members => [] };
    @$front{qw(target_port health_port path)} = @rest;
    my @kept = grep { $is_target{ $_->{target} } } @{ $front->{members} };
    my %is_kept = map { $_->{target} => 1 } @kept;
    # The first result counts at once, so that a new target need not wait.
    my @new = map { { target => $_, address => (split /,/)[1], is_healthy => 0, contrary => RESULTS_TO_CHANGE - 1, checked_at => 0 } }
      grep { !$is_kept{$_} } @targets;
    $front->{members} = [@kept, @new];
  }
  close $_->{listener} for values %old;
}

sub listen_on {
  my ($port) = @_;
  my @options = (LocalAddr => $argument, LocalPort => $port, Listen => SOMAXCONN, ReuseAddr => 1, Blocking => 0);
  return IO::Socket::INET->new(@options) // die "port $port: $!\n";
}

# Takes the results of the checks that have ended, and starts one for each member every second.
sub check_health {
  while ((my $pid = waitpid -1, WNOHANG) > 0) {
    my $member = delete $checks{$pid} or next;
    my $passes = $? == 0 ? 1 : 0;
    $member->{contrary} = $passes == $member->{is_healthy} ? 0 : $member->{contrary} + 1;
    @$member{qw(is_healthy contrary)} = ($passes, 0) if $member->{contrary} == RESULTS_TO_CHANGE;
  }
  my %is_running = map { $_ => 1 } values %checks;
  for my $front (values %fronts) {
    for my $member (grep { !$is_running{$_} && $_->{checked_at} != time } @{ $front->{members} }) {
      $member->{checked_at} = time;
      my $pid = in_child(sub { passes($member->{address}, @$front{qw(health_port path)}) }) or next;
      $checks{$pid} = $member;
    }
  }
}

sub passes {
  my ($address, $port, $path) = @_;
  alarm TIMEOUT_SECONDS;
  my $target = dial($address, $port) or return 0;
  return 1 unless defined $path;
  $path =~ s/%([0-9A-F]{2})/chr hex $1/ge;
  print $target "GET $path HTTP/1.1\r\nHost: $address:$port\r\nConnection: close\r\n\r\n";
  return (<$target> // '') =~ m{^HTTP/\S+ [123]\d\d};
}

# Joins the client to the next healthy target that accepts it.
sub balance {
  my ($front, $client) = @_;
  my @healthy = grep { $_->{is_healthy} } @{ $front->{members} } or return;
  $front->{members} = [(grep { $_ != $healthy[0] } @{ $front->{members} }), $healthy[0]];
  in_child(sub {
    for my $member (@healthy) {
      my $target = dial($member->{address}, $front->{target_port}) or next;
      my $pid = fork // return;
      return $pid ? forward($client, $target) : forward($target, $client);
    }
  });
}

# An end passes on as an end, so that the other direction goes on. A broken connection breaks the other one too.
sub forward {
  my ($from, $to) = @_;
  $to->setsockopt(Socket::IPPROTO_TCP, Socket::TCP_NODELAY, 1);
  my ($count, $bytes);
  while ($count = sysread $from, $bytes, 65536) {
    print $to $bytes or last;
  }
  return shutdown $to, SHUT_WR if defined $count && $count == 0;
  shutdown $_, SHUT_RDWR for $from, $to;
}

sub dial {
  my ($address, $port) = @_;
  return IO::Socket::INET->new(PeerAddr => $address, PeerPort => $port, Timeout => TIMEOUT_SECONDS);
}

# Returns the process id. The process succeeds if the job returns true.
sub in_child {
  my ($job) = @_;
  my $pid = fork // return;
  return $pid if $pid;
  $SIG{CHLD} = 'DEFAULT';
  close $_ for $control, map { $_->{listener} } values %fronts;
  _exit($job->() ? 0 : 1);
}

using System.Diagnostics;
using System.Net.Sockets;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>Measures one scenario: starts its servers, warms them up, and gives them turns in shuffled rounds.</summary>
internal sealed class ScenarioRunner(CompareRun run, Scenario scenario, Stations stations, CancellationToken cancellation)
{
    private static readonly TimeSpan IdleWatch = TimeSpan.FromSeconds(0.2);
    private static readonly TimeSpan CauseDelay = TimeSpan.FromSeconds(0.2);

    private readonly ScenarioResult _result = scenario.NewResult(run.Results);

    private TimeSpan LongTurn => TimeSpan.FromSeconds(scenario.Schedule.TurnSeconds);

    public async Task<ScenarioResult> RunAsync(SuiteResult suite)
    {
        suite.Scenarios.Add(_result);
        if (run.Rig.IsRemote)
        {
            run.Results.Declare([Metrics.Interrupts]);
            _result.Columns.Add(Metrics.Interrupts.Key);
        }
        Lane[] lanes = [.. scenario.Entrants.Zip(_result.Entries, (entrant, entry) => new Lane(entrant, entry))];
        foreach (Lane lane in lanes)
            lane.Entry.Unavailable = Hazards.WhyNotRunnable(lane.Entrant.Trial, run);

        await RaceAsync([.. lanes.Where(lane => !lane.Entrant.Contender.RunsAlone)]);
        foreach (Lane lane in lanes.Where(lane => lane.Entrant.Contender.RunsAlone))
        {
            lane.Entry.Notes.Add("It would slow the others' turns, so its rounds came after theirs.");
            await RaceAsync([lane]);
            stations.Close(lane.Entrant);
        }

        Hazards.Review(_result, run);
        run.Save();
        return _result;
    }

    private async Task RaceAsync(Lane[] lanes)
    {
        stations.KeepOnly(lanes.Select(lane => lane.Entrant).Where(entrant => !entrant.Trial.NeedsNewServer));
        if (!run.Settings.NoWarmUp)
            await WarmUpAsync([.. lanes.Where(lane => !lane.Entrant.Trial.NeedsNewServer)]);

        await (scenario.HasShortTurns ? RaceInShortTurnsAsync(lanes) : RaceInFixedRoundsAsync(lanes));
    }

    private async Task RaceInFixedRoundsAsync(Lane[] lanes)
    {
        long start = Stopwatch.GetTimestamp();
        for (int round = 1; round <= scenario.Schedule.Rounds; round++)
        {
            run.Status($"{scenario.Name}: round {round} of {scenario.Schedule.Rounds}");
            RecordRound(await TakeTurnsAsync(lanes, LongTurn));
            if (!scenario.Schedule.IsFixed && Stopwatch.GetElapsedTime(start).TotalSeconds * (round + 1) / round > run.Settings.MaxSeconds)
                break;
        }
    }

    private async Task RaceInShortTurnsAsync(Lane[] lanes)
    {
        double seconds = run.SecondsFor(scenario);
        double precision = run.Settings.PrecisionPercent;
        var plan = new ShortTurns(scenario.Schedule, lanes.Length, seconds, precision);
        long start = Stopwatch.GetTimestamp();
        double reach = double.PositiveInfinity;
        for (int round = 0; lanes.Any(lane => lane.IsRacing); round++)
        {
            run.Status($"{scenario.Name}: round {round + 1}{(round < ShortTurns.LeastRounds / 2 ? "" : $", within ±{Wording.Percent(reach)}")}");
            Dictionary<Lane, Reading> longTurns = plan.HasLongTurn(round) ? await TakeTurnsAsync(lanes, LongTurn) : [];
            long shortStart = Stopwatch.GetTimestamp();
            List<KeyValuePair<Lane, Reading>> turns = [];
            for (int turn = 0; turn < plan.TurnsPerRound; turn++)
                turns.AddRange(await TakeTurnsAsync(lanes, ShortTurns.Turn));
            RecordRound(turns.GroupBy(turn => turn.Key, turn => turn.Value)
                .ToDictionary(own => own.Key, own => ShortTurns.Join([.. own], longTurns.GetValueOrDefault(own.Key))));

            reach = ShortTurns.WidestReach(_result, run.Results.MetricOf(_result.RankBy));
            if (plan.IsPreciseEnough(round + 1, reach) || (Stopwatch.GetElapsedTime(start) + Stopwatch.GetElapsedTime(shortStart)).TotalSeconds > seconds)
                break;
        }
        if (100 * reach > precision && lanes.Any(lane => lane.IsRacing))
        {
            string worst = reach < 1 ? $"only to ±{Wording.Percent(reach)}" : "hardly at all";
            _result.Notes.Add($"The noise prevented an answer within ±{Wording.Number(precision)}%: the least certain ratio is known {worst}. Raise --MaxSeconds, or quiet the machine.");
        }
    }

    /// <summary>A turn for each lane that is still racing, in a new order.</summary>
    private async Task<Dictionary<Lane, Reading>> TakeTurnsAsync(Lane[] lanes, TimeSpan duration)
    {
        var readings = new Dictionary<Lane, Reading>();
        foreach (Lane lane in lanes.Where(lane => lane.IsRacing).Shuffle())
        {
            if (await TakeTurnAsync(lane, duration, isWarmUp: false) is { } reading)
                readings[lane] = reading;
        }
        return readings;
    }

    // Only a whole round is kept: entries are compared by their position in it.
    private void RecordRound(Dictionary<Lane, Reading> round)
    {
        foreach ((Lane lane, Reading reading) in round)
        {
            run.Results.Declare(reading.Keys);
            lane.Entry.Rounds.Add(reading.ByKey());
        }
        if (scenario.RankBy is null)
            Hazards.ChooseRanking(_result);
        run.Save();
    }

    private async Task WarmUpAsync(Lane[] lanes)
    {
        var cold = lanes.Where(lane => lane.IsRacing && stations.Find(lane.Entrant) is not { IsWarm: true }).ToDictionary(lane => lane, _ => new WarmUp());
        while (cold.Count > 0)
        {
            Task interval = Task.Delay(WarmUp.Interval, cancellation);
            foreach ((Lane lane, WarmUp warmUp) in cold.ToList())
            {
                run.Status($"{scenario.Name}: warming up {lane.Entry.Name}");
                Reading? reading = await TakeTurnAsync(lane, WarmUp.Turn, isWarmUp: true);
                if (reading is not null)
                    warmUp.Add(reading);

                // A server that leaves clients waiting gets no rank, and each of its turns waits them out.
                if (reading is null || reading.GetValueOrDefault(Metrics.Unserved) > 0)
                    cold.Remove(lane);
                else if (warmUp.IsOver)
                    Finish(lane, warmUp);
            }

            if (cold.Count > 0)
                await interval;
        }

        void Finish(Lane lane, WarmUp warmUp)
        {
            cold.Remove(lane);
            stations.Find(lane.Entrant)?.IsWarm = true;
            if (!warmUp.HasSettled)
                lane.Entry.Notes.Add("It was still getting faster when its warm-up ran out.");
        }
    }

    /// <returns>Null if the contender failed, which its entry then says.</returns>
    private async Task<Reading?> TakeTurnAsync(Lane lane, TimeSpan duration, bool isWarmUp)
    {
        Trial trial = lane.Entrant.Trial;
        Station? station = null;
        try
        {
            station = await stations.GetAsync(lane.Entrant, cancellation);
            NoteChoice(lane, station);

            double idleShare = scenario.HasTextbookModels && !isWarmUp ? await WatchIdleAsync(station) : double.NaN;
            bool isShort = scenario.HasShortTurns && duration == ShortTurns.Turn;
            var turn = new Turn(station, duration, run.Rig, isWarmUp) { LeadIn = isShort ? ShortTurns.LeadIn : default };
            Reading reading = await trial.RunAsync(turn, cancellation);
            cancellation.ThrowIfCancellationRequested();
            reading[Metrics.IdleCpu] = 100 * idleShare;

            // Clients that were never served may still fill its queue, and would be served in its next turn.
            if (trial.NeedsNewServer || reading.GetValueOrDefault(Metrics.Unserved) > 0)
                stations.Close(lane.Entrant);
            else if (!isShort)
                await station.RestAsync(cancellation);
            return reading;
        }
        catch (Exception error) when (error is ContenderException or CliException or SocketException or IOException)
        {
            // A closed socket is noticed before its cause: a crash, or a Ctrl+C, which reaches the servers too and is no failure.
            await Task.Delay(CauseDelay, cancellation);
            string cause = station?.Process is { HasExited: true } process ? process.DescribeExit() : error.Message;
            if (error is ContenderException { IsUnavailable: true })
                lane.Entry.Unavailable = cause;
            else
                lane.Entry.Failure = cause;
            stations.Close(lane.Entrant);
            return null;
        }
    }

    private void NoteChoice(Lane lane, Station station)
    {
        if (lane.Entrant.Contender.Setting?.Model != Contenders.Auto.Name)
            return;

        string choice = $"Auto chose {station.Process!.Report.Model}.";
        if (!_result.Notes.Contains(choice))
            _result.Notes.Add(choice);
    }

    private async Task<double> WatchIdleAsync(Station station)
    {
        using var silent = new Socket(SocketType.Stream, ProtocolType.Tcp);
        await silent.ConnectAsync(station.EndPoint, cancellation);
        return await station.CpuShareAsync(IdleWatch, cancellation);
    }

    private sealed class Lane(Entrant entrant, Entry entry)
    {
        public Entrant Entrant => entrant;

        public Entry Entry => entry;

        public bool IsRacing => entry.Works() && !Ranking.LeftClientsUnserved(entry);
    }
}

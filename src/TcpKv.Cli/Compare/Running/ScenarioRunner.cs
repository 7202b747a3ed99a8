using System.Diagnostics;
using System.Net.Sockets;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>Measures one scenario: starts its servers, warms them up, and gives them slices of load in shuffled rounds.</summary>
internal sealed class ScenarioRunner(CompareRun run, Scenario scenario, ServerPool servers, CancellationToken cancellation)
{
    private static readonly TimeSpan IdleWatch = TimeSpan.FromSeconds(0.2);
    private static readonly TimeSpan CauseDelay = TimeSpan.FromSeconds(0.2);

    private readonly ScenarioResult _result = scenario.NewResult(run.Results);

    private TimeSpan LongSlice => TimeSpan.FromSeconds(scenario.Schedule.SliceSeconds);

    public async Task<ScenarioResult> RunAsync(SuiteResult suite)
    {
        suite.Scenarios.Add(_result);
        servers.MoveTo(scenario.IsInService ? run.ServiceCores : run.Cores);
        if (scenario.IsInService)
            run.Results.Machine["Placement in service"] = run.ServiceCores.ToString();
        if (run.Testbed.IsRemote)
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
            lane.Entry.Notes.Add("It would slow the others' slices, so its rounds came after theirs.");
            await RaceAsync([lane]);
            servers.Close(lane.Entrant);
        }

        foreach (Lane lane in lanes.Where(lane => lane.Entry.Works()))
            JudgeErrors(lane);
        Hazards.Review(_result, run);
        run.Save();
        return _result;
    }

    /// <summary>One slice has too few requests to hold against a percentage.</summary>
    private void JudgeErrors(Lane lane)
    {
        if (lane.Requests.DescribeErrors() is not { } errors)
            return;

        if (lane.Requests.Exceeds(run.Settings.MaxErrorPercent ?? 0))
            lane.Entry.Failure = $"{errors} That is over --MaxErrorPercent.";
        else
            lane.Entry.Notes.Add(errors);
    }

    private async Task RaceAsync(Lane[] lanes)
    {
        servers.KeepOnly(lanes.Select(lane => lane.Entrant).Where(entrant => !entrant.Trial.NeedsNewServer));
        if (!run.Settings.NoWarmUp)
            await WarmUpAsync([.. lanes.Where(lane => !lane.Entrant.Trial.NeedsNewServer)]);

        await (scenario.HasShortSlices ? RaceInShortSlicesAsync(lanes) : RaceInFixedRoundsAsync(lanes));
    }

    private async Task RaceInFixedRoundsAsync(Lane[] lanes)
    {
        long start = Stopwatch.GetTimestamp();
        for (int round = 1; round <= scenario.Schedule.Rounds; round++)
        {
            run.Status($"{scenario.Name}: round {round} of {scenario.Schedule.Rounds}");
            RecordRound(await RunSlicesAsync(lanes, LongSlice));
            if (!scenario.Schedule.IsFixed && Stopwatch.GetElapsedTime(start).TotalSeconds * (round + 1) / round > run.Settings.MaxSeconds)
                break;
        }
    }

    private async Task RaceInShortSlicesAsync(Lane[] lanes)
    {
        double seconds = run.SecondsFor(scenario);
        double precision = run.Settings.PrecisionPercent;
        var plan = new ShortSlices(scenario.Schedule, lanes.Length, seconds, precision);
        long start = Stopwatch.GetTimestamp();
        double reach = double.PositiveInfinity;
        for (int round = 0; lanes.Any(lane => lane.IsRacing); round++)
        {
            run.Status($"{scenario.Name}: round {round + 1}{(round < ShortSlices.LeastRounds / 2 ? "" : $", within ±{Wording.Percent(reach)}")}");
            Dictionary<Lane, Reading> longSlices = plan.HasLongSlice(round) ? await RunSlicesAsync(lanes, LongSlice) : [];
            long shortStart = Stopwatch.GetTimestamp();
            List<KeyValuePair<Lane, Reading>> slices = [];
            for (int slice = 0; slice < plan.SlicesPerRound; slice++)
                slices.AddRange(await RunSlicesAsync(lanes, ShortSlices.Slice));
            RecordRound(slices.GroupBy(slice => slice.Key, slice => slice.Value)
                .ToDictionary(own => own.Key, own => ShortSlices.Join([.. own], longSlices.GetValueOrDefault(own.Key))));

            reach = ShortSlices.WidestReach(_result, run.Results.MetricOf(_result.RankBy));
            if (plan.IsPreciseEnough(round + 1, reach) || (Stopwatch.GetElapsedTime(start) + Stopwatch.GetElapsedTime(shortStart)).TotalSeconds > seconds)
                break;
        }
        if (100 * reach > precision && lanes.Any(lane => lane.IsRacing))
        {
            string worst = reach < 1 ? $"only to ±{Wording.Percent(reach)}" : "hardly at all";
            _result.Notes.Add($"The noise prevented an answer within ±{Wording.Number(precision)}%: the least certain ratio is known {worst}. Raise --MaxSeconds, or quiet the machine.");
        }
    }

    /// <summary>A slice for each lane that is still racing, in a new order.</summary>
    private async Task<Dictionary<Lane, Reading>> RunSlicesAsync(Lane[] lanes, TimeSpan duration)
    {
        var readings = new Dictionary<Lane, Reading>();
        foreach (Lane lane in lanes.Where(lane => lane.IsRacing).Shuffle())
        {
            if (await RunSliceAsync(lane, duration, isWarmUp: false) is { } reading)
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
            lane.Entry.Pooled = lane.Requests.Summarize();
        }
        if (scenario.RankBy is null)
            Hazards.ChooseRanking(_result);
        run.Save();
    }

    private async Task WarmUpAsync(Lane[] lanes)
    {
        var cold = lanes.Where(lane => lane.IsRacing && servers.Find(lane.Entrant) is not { IsWarm: true }).ToDictionary(lane => lane, _ => new WarmUp());
        while (cold.Count > 0)
        {
            Task interval = Task.Delay(WarmUp.Interval, cancellation);
            foreach ((Lane lane, WarmUp warmUp) in cold.ToList())
            {
                run.Status($"{scenario.Name}: warming up {lane.Entry.Name}");
                Reading? reading = await RunSliceAsync(lane, WarmUp.Slice, isWarmUp: true);
                if (reading is not null)
                    warmUp.Add(reading);

                // A server that leaves clients waiting gets no rank, and each of its slices waits them out.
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
            servers.Find(lane.Entrant)?.IsWarm = true;
            if (!warmUp.HasSettled)
                lane.Entry.Notes.Add("It was still getting faster when its warm-up ran out.");
        }
    }

    /// <returns>Null if the contender failed, which its entry then says.</returns>
    private async Task<Reading?> RunSliceAsync(Lane lane, TimeSpan duration, bool isWarmUp)
    {
        Trial trial = lane.Entrant.Trial;
        ServerUnderTest? server = null;
        try
        {
            server = await servers.GetAsync(lane.Entrant, cancellation);
            NoteChoice(lane, server);

            double idleShare = scenario.HasTextbookModels && !isWarmUp ? await WatchIdleAsync(server) : double.NaN;
            bool isShort = scenario.HasShortSlices && duration == ShortSlices.Slice;
            var slice = new Slice(server, duration, run.Testbed, isWarmUp)
            {
                LeadIn = isShort || (scenario.IsInService && !isWarmUp) ? ShortSlices.LeadIn : default,
                OnMeasured = isWarmUp ? null : result => lane.Requests.Add(result, isTimed: !isShort),
            };
            Reading reading = await trial.RunAsync(slice, cancellation);
            cancellation.ThrowIfCancellationRequested();
            reading[Metrics.IdleCpu] = 100 * idleShare;

            // Clients that were never served may still fill its queue, and would be served in its next slice.
            if (trial.NeedsNewServer || reading.GetValueOrDefault(Metrics.Unserved) > 0)
                servers.Close(lane.Entrant);
            else if (!isShort)
                await server.RestAsync(cancellation);
            return reading;
        }
        catch (Exception error) when (error is ContenderException or CliException or SocketException or IOException)
        {
            // A closed socket is noticed before its cause: a crash, or a Ctrl+C, which reaches the servers too and is no failure.
            await Task.Delay(CauseDelay, cancellation);
            run.Fail(lane.Entry, server?.Process is { HasExited: true } process ? process.ExitFailure() : error);
            servers.Close(lane.Entrant);
            return null;
        }
    }

    private void NoteChoice(Lane lane, ServerUnderTest server)
    {
        if (lane.Entrant.Contender.Setting?.Model != Contenders.Auto.Name || scenario.Regime == Regime.Curve)
            return;

        string choice = $"{(lane.Entrant.Contender.App is null ? "Auto" : "TcpKv")} chose {server.Process!.Report.Model}.";
        if (!_result.Notes.Contains(choice))
            _result.Notes.Add(choice);
    }

    private async Task<double> WatchIdleAsync(ServerUnderTest server)
    {
        using var silent = new Socket(SocketType.Stream, ProtocolType.Tcp);
        await silent.ConnectAsync(server.EndPoint, cancellation);
        return await server.CpuShareAsync(IdleWatch, cancellation);
    }

    private sealed class Lane(Entrant entrant, Entry entry)
    {
        public Entrant Entrant => entrant;

        public Entry Entry => entry;

        public RequestPool Requests { get; } = new();

        public bool IsRacing => entry.Works() && !Ranking.LeftClientsUnserved(entry);
    }
}

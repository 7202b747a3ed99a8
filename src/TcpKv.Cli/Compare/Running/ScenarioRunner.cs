using System.Diagnostics;
using System.Net.Sockets;
using TcpKv.Cli.Reports;
using TcpKv.Hook;

namespace TcpKv.Cli.Compare;

/// <summary>Measures one scenario: starts its servers, warms them up, and gives them slices of load in shuffled rounds.</summary>
internal sealed class ScenarioRunner(CompareRun run, Scenario scenario, ServerPool servers, CancellationToken cancellation)
{
    private static readonly TimeSpan IdleWatch = TimeSpan.FromSeconds(0.2);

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
        RowState[] rows = [.. scenario.Rows.Zip(_result.Entries, (plan, entry) => new RowState(plan, entry))];
        foreach (RowState row in rows)
            row.Entry.Unavailable = RunConditions.WhyNotRunnable(row.Plan.Trial, run);

        await MeasureAsync([.. rows.Where(row => !row.Plan.Contender.RunsAlone)]);
        foreach (RowState row in rows.Where(row => row.Plan.Contender.RunsAlone))
        {
            row.Entry.Notes.Add("It would slow the others' slices, so its rounds came after theirs.");
            await MeasureAsync([row]);
            servers.Close(row.Plan);
        }

        foreach (RowState row in rows.Where(row => row.Entry.Works()))
            CheckErrorShare(row);
        RunConditions.Review(_result, run);
        run.Save();
        return _result;
    }

    /// <summary>Errors are held against --MaxErrorPercent only at the end, since one slice has too few requests for a percentage.</summary>
    private void CheckErrorShare(RowState row)
    {
        if (row.Requests.DescribeErrors() is not { } errors)
            return;

        if (row.Requests.Exceeds(run.Settings.MaxErrorPercent ?? 0))
            row.Entry.Failure = $"{errors} That is over --MaxErrorPercent.";
        else
            row.Entry.Notes.Add(errors);
    }

    private async Task MeasureAsync(RowState[] rows)
    {
        servers.KeepOnly(rows.Select(row => row.Plan).Where(plan => !plan.Trial.NeedsNewServer));
        if (!run.Settings.NoWarmUp)
            await WarmUpAsync([.. rows.Where(row => !row.Plan.Trial.NeedsNewServer)]);

        Dictionary<RowState, DispatchCounts?> before = await ReadDispatchCountsAsync(rows);
        await (scenario.HasShortSlices ? MeasureInShortSlicesAsync(rows) : MeasureInFixedRoundsAsync(rows));
        foreach ((RowState row, DispatchCounts? counts) in await ReadDispatchCountsAsync(rows))
            row.Entry.Dispatch = counts?.Since(before[row]);
    }

    private async Task<Dictionary<RowState, DispatchCounts?>> ReadDispatchCountsAsync(RowState[] rows)
    {
        if (scenario is not { Regime: Regime.Service, HasUsersApp: true })
            return [];

        // By then the hook has written totals that hold all the load so far.
        await Task.Delay(HookContract.CountersInterval * 1.2, cancellation);
        return rows.Where(row => row.Entry.Kind == ContenderKind.Model).ToDictionary(row => row, row => ProcessOf(row)?.ReadCounters().Dispatch);
    }

    private ServerProcess? ProcessOf(RowState row) => servers.Find(row.Plan)?.Process;

    private async Task MeasureInFixedRoundsAsync(RowState[] rows)
    {
        long start = Stopwatch.GetTimestamp();
        for (int round = 1; round <= scenario.Schedule.Rounds; round++)
        {
            run.Status($"{scenario.Name}: round {round} of {scenario.Schedule.Rounds}");
            RecordRound(await RunSlicesAsync(rows, LongSlice));
            if (!scenario.Schedule.IsFixed && Stopwatch.GetElapsedTime(start).TotalSeconds * (round + 1) / round > run.Settings.MaxSeconds)
                break;
        }
    }

    private async Task MeasureInShortSlicesAsync(RowState[] rows)
    {
        double seconds = run.SecondsFor(scenario);
        double precision = run.Settings.PrecisionPercent;
        var plan = new ShortSlices(scenario.Schedule, rows.Length, seconds, precision);
        long start = Stopwatch.GetTimestamp();
        double relativeError = double.PositiveInfinity;
        for (int round = 0; rows.Any(row => row.IsActive); round++)
        {
            run.Status($"{scenario.Name}: round {round + 1}{(round < ShortSlices.LeastRounds / 2 ? "" : $", within ±{Wording.Percent(relativeError)}")}");
            Dictionary<RowState, Reading> longSlices = plan.HasLongSlice(round) ? await RunSlicesAsync(rows, LongSlice) : [];
            long shortStart = Stopwatch.GetTimestamp();
            List<KeyValuePair<RowState, Reading>> slices = [];
            for (int slice = 0; slice < plan.SlicesPerRound; slice++)
                slices.AddRange(await RunSlicesAsync(rows, ShortSlices.Slice));
            RecordRound(slices.GroupBy(slice => slice.Key, slice => slice.Value)
                .ToDictionary(own => own.Key, own => ShortSlices.Join([.. own], longSlices.GetValueOrDefault(own.Key))));

            relativeError = ShortSlices.LargestRelativeError(_result, run.Results.MetricOf(_result.RankBy));
            if (plan.IsPreciseEnough(round + 1, relativeError) || (Stopwatch.GetElapsedTime(start) + Stopwatch.GetElapsedTime(shortStart)).TotalSeconds > seconds)
                break;
        }
        if (100 * relativeError > precision && rows.Any(row => row.IsActive))
        {
            string worst = relativeError < 1 ? $"only to ±{Wording.Percent(relativeError)}" : "hardly at all";
            _result.Notes.Add($"The noise prevented an answer within ±{Wording.Number(precision)}%: the least certain ratio is known {worst}. Raise --MaxSeconds, or quiet the machine.");
        }
    }

    /// <summary>A slice for each row that is still being measured, in a new order.</summary>
    private async Task<Dictionary<RowState, Reading>> RunSlicesAsync(RowState[] rows, TimeSpan duration)
    {
        RowState[] order = [.. rows.Where(row => row.IsActive).Shuffle()];
        var loaded = order.ToDictionary(row => row, row => new CpuWindow(() => ProcessOf(row)));
        var idle = order.ToDictionary(row => row, row => new CpuWindow(() => ProcessOf(row)));
        var readings = new Dictionary<RowState, Reading>();
        foreach ((int index, RowState row) in order.Index())
        {
            RowState next = order[(index + 1) % order.Length];
            List<CpuWindow> windows = !scenario.HasUsersApp ? [] : next == row ? [loaded[row]] : [loaded[row], idle[next]];
            if (await RunSliceAsync(row, duration, isWarmUp: false, windows) is { } reading)
                readings[row] = reading;
        }

        foreach ((RowState row, Reading reading) in readings)
            await SubtractIdleCpuAsync(reading, loaded[row], idle[row]);
        return readings;
    }

    private async Task SubtractIdleCpuAsync(Reading reading, CpuWindow loaded, CpuWindow idle)
    {
        if (loaded.Cores is not { } loadedCores)
            return;

        // A copy that runs alone, or that had not started yet, was not watched during another copy's slice.
        if (idle.Cores is null)
        {
            idle.Start();
            await Task.Delay(loaded.Elapsed, cancellation);
            idle.Stop();
        }
        IdleCpu.Subtract(reading, loadedCores, idle.Cores ?? 0);
    }

    // Only a whole round is kept: entries are compared by their position in it.
    private void RecordRound(Dictionary<RowState, Reading> round)
    {
        foreach ((RowState row, Reading reading) in round)
        {
            run.Results.Declare(reading.Keys);
            row.Entry.Rounds.Add(reading.ByKey());
            row.Entry.Pooled = row.Requests.Summarize();
        }
        if (scenario.RankBy is null)
            RunConditions.ChooseRanking(_result);
        run.Save();
    }

    private async Task WarmUpAsync(RowState[] rows)
    {
        var cold = rows.Where(row => row.IsActive && servers.Find(row.Plan) is not { IsWarm: true }).ToDictionary(row => row, _ => new WarmUp());
        while (cold.Count > 0)
        {
            Task interval = Task.Delay(WarmUp.Interval, cancellation);
            foreach ((RowState row, WarmUp warmUp) in cold.ToList())
            {
                run.Status($"{scenario.Name}: warming up {row.Entry.Name}");
                Reading? reading = await RunSliceAsync(row, WarmUp.Slice, isWarmUp: true, windows: []);
                if (reading is not null)
                    warmUp.Add(reading, ProcessOf(row)?.ReadCounters().CompilationTime ?? default);

                // A server that leaves clients waiting gets no rank, and each of its slices waits them out.
                if (reading is null || reading.GetValueOrDefault(Metrics.Unserved) > 0)
                    cold.Remove(row);
                else if (warmUp.IsOver)
                    Finish(row, warmUp);
            }

            if (cold.Count > 0)
                await interval;
        }

        void Finish(RowState row, WarmUp warmUp)
        {
            cold.Remove(row);
            servers.Find(row.Plan)?.IsWarm = true;
            if (!warmUp.HasSettled)
                row.Entry.Notes.Add("It was still getting faster when its warm-up ran out.");
        }
    }

    /// <returns>Null if the contender failed, which its entry then says.</returns>
    private async Task<Reading?> RunSliceAsync(RowState row, TimeSpan duration, bool isWarmUp, List<CpuWindow> windows)
    {
        Trial trial = row.Plan.Trial;
        ServerUnderTest? server = null;
        try
        {
            server = await servers.GetAsync(row.Plan, cancellation);
            NoteChoice(row, server);

            double idleShare = scenario.HasTextbookModels && !isWarmUp ? await WatchIdleAsync(server) : double.NaN;
            bool isShort = scenario.HasShortSlices && duration == ShortSlices.Slice;
            var slice = new Slice(server, duration, run.Testbed, isWarmUp)
            {
                LeadIn = isShort || (scenario.IsInService && !isWarmUp) ? ShortSlices.LeadIn : default,
                Windows = windows,
                OnMeasured = isWarmUp ? null : result => row.Requests.Add(result, isTimed: !isShort),
            };
            Reading reading = await trial.RunAsync(slice, cancellation);
            cancellation.ThrowIfCancellationRequested();
            reading[Metrics.IdleCpuPercent] = 100 * idleShare;

            // Clients that were never served may still fill its queue, and would be served in its next slice.
            if (trial.NeedsNewServer || reading.GetValueOrDefault(Metrics.Unserved) > 0)
                servers.Close(row.Plan);
            else if (!isShort)
                await server.WaitUntilIdleAsync(cancellation);
            return reading;
        }
        catch (Exception error) when (error is ContenderException or CliException or SocketException or IOException)
        {
            run.Fail(row.Entry, await ServerProcess.ExplainAsync(error, server?.Process, cancellation));
            servers.Close(row.Plan);
            return null;
        }
    }

    private void NoteChoice(RowState row, ServerUnderTest server)
    {
        if (row.Plan.Contender.Setting?.Model != Contenders.Auto.Name || scenario.Regime == Regime.Curve)
            return;

        string choice = $"{(row.Plan.Contender.App is null ? "Auto" : "TcpKv")} chose {server.Process!.Report.Model}.";
        if (!_result.Notes.Contains(choice))
            _result.Notes.Add(choice);
    }

    private async Task<double> WatchIdleAsync(ServerUnderTest server)
    {
        using var silent = new Socket(SocketType.Stream, ProtocolType.Tcp);
        await silent.ConnectAsync(server.EndPoint, cancellation);
        return await server.CpuShareAsync(IdleWatch, cancellation);
    }

    private sealed class RowState(RowPlan plan, Entry entry)
    {
        public RowPlan Plan => plan;

        public Entry Entry => entry;

        public RequestTotals Requests { get; } = new();

        public bool IsActive => entry.Works() && !Ranking.LeftClientsUnserved(entry);
    }
}

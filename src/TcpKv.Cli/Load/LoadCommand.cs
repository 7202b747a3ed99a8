using Spectre.Console;
using Spectre.Console.Cli;
using TcpKv.Client;

namespace TcpKv.Cli.Load;

/// <summary><c>tcpkv load</c>.</summary>
internal sealed class LoadCommand(IAnsiConsole console) : AsyncCommand<LoadSettings>
{
    private const double SaturatedShare = 0.9;

    private readonly TextWriter _output = console.Profile.Out.Writer;

    public override async Task<int> ExecuteAsync(CommandContext context, LoadSettings settings, CancellationToken cancellation)
    {
        settings.ReadRequestFile(_output.WriteLine, cancellation);
        Workload workload = settings.ApplyTo(new Workload { Threads = Math.Max(1, Environment.ProcessorCount / 2) });
        ServerAddress server = ServerOf(settings, workload);
        JsonReport.RequireWritable(settings.Json);

        _output.WriteLine($"{server}: {workload.Describe()}");
        using LoadSession session = await LoadSession.OpenAsync(server, workload, cancellation);
        LoadResult? warmUp = settings.WarmUpSeconds > 0 ? await RunAsync(session, "Warming up", settings.WarmUpSeconds, cancellation) : null;
        cancellation.ThrowIfCancellationRequested();
        LoadResult result = await RunAsync(session, "Measuring", settings.DurationSeconds, cancellation);

        // A wrong reply is no less wrong for coming during the warm-up.
        result = result with { Errors = ErrorCount.Merge([.. warmUp?.Errors ?? [], .. result.Errors]) };
        long made = (warmUp?.Requests ?? 0) + result.Requests + result.ErrorTotal;
        bool passed = result is { UnservedClients: 0, Requests: > 0 }
            && !result.Errors.Any(error => error.Kind is ErrorKind.WrongReply or ErrorKind.TimedOut)
            && 100.0 * result.ErrorTotal <= workload.MaxErrorPercent * made;
        Print(result);
        string[]? urls = settings.Url.Length == 0 ? null : [.. settings.Url.Select(ReportedUrl)];
        JsonReport.Save(settings.Json, new
        {
            JsonReport.Version,
            Server = server.ToString(),
            Workload = workload with { Script = null, Http = null, Tls = null, Url = urls?[0] },
            Method = urls is null ? null : workload.Http!.All[0].Method,
            Urls = urls,
            RequestsFile = workload.Http?.FileName,
            Script = workload.Script?.Name,
            Tls = workload.Tls is not null,
            Passed = passed,
            Interrupted = cancellation.IsCancellationRequested,
            ElapsedSeconds = result.Elapsed.TotalSeconds,
            result.Requests,
            result.RequestsPerSecond,
            LatencyMicroseconds = Percentiles.Of(result.Latency),
            result.Errors,
            result.UnservedClients,
            result.Missed,
            result.ClientBusy,
        });
        return cancellation.IsCancellationRequested ? ExitCodes.Interrupted : passed ? ExitCodes.Success : ExitCodes.Failure;
    }

    private static string ReportedUrl(string given) => HttpRequests.WithoutQuery(given.StartsWith('/') ? $"http://{HttpFlags.LocalHost}{given}" : given);

    private static ServerAddress ServerOf(LoadSettings settings, Workload workload)
    {
        if (settings.UrlOrigin is { } origin)
            return new ServerAddress(origin.IdnHost, settings.Port ?? origin.Port);

        LoadProtocol protocol = workload.Protocol;
        int? port = settings.Port ?? protocol switch { LoadProtocol.Kv => 7000, LoadProtocol.Heartbeat => 9096, _ => null };
        try
        {
            return ServerAddress.Parse(settings.Host, port);
        }
        catch (FormatException error)
        {
            if (port is null && protocol is LoadProtocol.Script or LoadProtocol.Http)
                throw CliException.Usage("Give the server's port as --Port.");
            throw CliException.Usage(port is null ? $"--Protocol {protocol} has no usual port. Give the server's --{protocol}Port as --Port." : $"--Host: {error.Message}");
        }
    }

    /// <summary>Runs a slice and shows its progress each second: in place on a terminal, and line by line in a log.</summary>
    private async Task<LoadResult> RunAsync(LoadSession session, string phase, double seconds, CancellationToken cancellation)
    {
        Task<LoadResult> running = session.RunAsync(TimeSpan.FromSeconds(seconds), cancellation);
        if (console.Profile.Capabilities.Interactive && console.Profile.Out.IsTerminal)
            await console.Status().StartAsync(phase, status => ReportAsync(line => status.Status(line)));
        else
            await ReportAsync(_output.WriteLine);
        return await running;

        async Task ReportAsync(Action<string> show)
        {
            long startedAt = Clock.Now;
            (long At, long Requests) last = (startedAt, 0);
            while (await Task.WhenAny(running, Task.Delay(TimeSpan.FromSeconds(1), CancellationToken.None)) != running)
            {
                (long requests, long errors) = session.Progress;
                long now = Clock.Now;
                double rate = (requests - last.Requests) / Clock.ToSeconds(now - last.At);
                show($"{phase}, {Clock.ToSeconds(now - startedAt):N0} of {seconds} s: {rate:N0} req/s, {errors:N0} errors");
                last = (now, requests);
            }
        }
    }

    private void Print(LoadResult result)
    {
        _output.WriteLine($"Throughput  {result.RequestsPerSecond:N0} req/s ({result.Requests:N0} in {result.Elapsed.TotalSeconds:N2} s)");
        _output.WriteLine($"Latency     {Percentiles.Of(result.Latency)}");
        if (result.Requests > 0)
            _output.WriteLine($"Client CPU  {result.ClientBusy:0%}{(result.ClientBusy >= SaturatedShare ? ": this client set the pace, and the server may be faster" : "")}");
        if (result.Missed > 0)
            _output.WriteLine($"Missed      {result.Missed:N0} requests fell due and were never sent; their wait counts as latency");
        if (result.UnservedClients > 0)
            _output.WriteLine($"Unserved    {result.UnservedClients:N0} connections never got a reply");
        foreach (string errors in result.Errors.Select(error => error.ToString()).DefaultIfEmpty("none"))
            _output.WriteLine($"Errors      {errors}");
    }
}

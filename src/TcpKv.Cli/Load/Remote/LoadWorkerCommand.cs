using Spectre.Console.Cli;
using TcpKv.Client;
using TcpKv.Services.Stdio;

namespace TcpKv.Cli.Load.Remote;

/// <summary>The far end of <c>--LoadVia</c>. It listens on no port, takes its orders from its input, and ends with the link.</summary>
internal sealed class LoadWorkerCommand : AsyncCommand
{
    private readonly Dictionary<int, LoadSession> _sessions = [];

    public override async Task<int> ExecuteAsync(CommandContext context, CancellationToken cancellationToken)
    {
        using var link = new LineLink(StandardStream.OpenInput(), StandardStream.OpenOutput(), LinkProtocol.IdleTimeout);
        using var ended = CancellationTokenSource.CreateLinkedTokenSource(link.Lost, cancellationToken);
        link.Send(LinkProtocol.Greeting + LinkProtocol.Version);
        try
        {
            while (await link.ReceiveAsync(ended.Token) is { } line)
                link.Send(LinkProtocol.Write(await AnswerAsync(LinkProtocol.Read<LinkRequest>(line), ended.Token)));
        }
        catch (OperationCanceledException) when (ended.IsCancellationRequested)
        {
            // Nobody is waiting for the result.
        }
        return ExitCodes.Success;
    }

    private async Task<LinkReply> AnswerAsync(LinkRequest request, CancellationToken cancellation)
    {
        try
        {
            if (request.Duration is { } duration)
                return new LinkReply(Result: await _sessions[request.Session].RunAsync(duration, cancellation));

            if (request.Workload is { } workload)
            {
                // Only this end knows its cores.
                workload = workload.Threads > 0 ? workload : workload with { Threads = Environment.ProcessorCount };
                _sessions[request.Session] = await LoadSession.OpenAsync(ServerAddress.Parse(request.Server!), workload, cancellation);
            }
            else if (_sessions.Remove(request.Session, out LoadSession? session))
            {
                session.Dispose();
            }
            return new LinkReply();
        }
        catch (Exception error) when (error is CliException or IOException)
        {
            return new LinkReply(error.Message);
        }
    }
}

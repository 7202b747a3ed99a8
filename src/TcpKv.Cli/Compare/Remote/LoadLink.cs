using System.Diagnostics;
using System.Text.Json;
using TcpKv.Cli.Load;
using TcpKv.Cli.Load.Remote;

namespace TcpKv.Cli.Compare;

/// <summary>This end of one <c>--LoadVia</c>: a command whose standard streams lead to a load worker.</summary>
internal sealed class LoadLink : IDisposable
{
    private const int ShownLines = 4;

    /// <summary>Time to type a password.</summary>
    private static readonly TimeSpan LoginTimeout = TimeSpan.FromSeconds(60);
    private static readonly TimeSpan ExitTimeout = TimeSpan.FromSeconds(2);

    private readonly string _command;
    private readonly ChildProcess _process;
    private readonly LineLink _link;
    private int _unreadReplies;

    private LoadLink(string command, ChildProcess process)
    {
        _command = PlainText.Of(command);
        _process = process;
        _link = new LineLink(process.Output.BaseStream, process.Input.BaseStream, LoginTimeout);
    }

    /// <exception cref="CompareException">There is no worker of this version at the other end.</exception>
    public static async Task<LoadLink> OpenAsync(string command, string tool, CancellationToken cancellation)
    {
        LoadLink link;
        try
        {
            List<string> words = [.. CommandWords.Split(command), .. CommandWords.Split(tool), LinkProtocol.WorkerCommand];
            link = new LoadLink(command, ChildProcess.StartHelper(new ProcessStartInfo(words[0], words[1..])));
        }
        catch (Exception error) when (error is FormatException or ContenderException)
        {
            throw new CompareException($"--LoadVia: {error.Message}");
        }

        try
        {
            await link.AwaitGreetingAsync(cancellation);
            return link;
        }
        catch
        {
            link.Dispose();
            throw;
        }
    }

    /// <summary>Sends a request whose reply nobody waits for.</summary>
    public void Tell(LinkRequest request)
    {
        _link.Send(LinkProtocol.Write(request));
        _unreadReplies++;
    }

    /// <exception cref="CliException">The load failed there.</exception>
    /// <exception cref="CompareException">The link is lost.</exception>
    public async Task<LoadResult?> AskAsync(LinkRequest request, CancellationToken cancellation)
    {
        Tell(request);
        string line = "";
        for (; _unreadReplies > 0; _unreadReplies--)
            line = await _link.ReceiveAsync(cancellation) ?? throw await LostAsync("The link was lost", cancellation);

        try
        {
            LinkReply reply = LinkProtocol.Read<LinkReply>(line);
            return reply.Error is null ? reply.Result : throw new CliException($"Through --LoadVia: {reply.Error}");
        }
        catch (JsonException)
        {
            throw new CompareException($"--LoadVia '{_command}' garbles its streams. Run it without a terminal: ssh -T, or docker exec -i.");
        }
    }

    public void Dispose()
    {
        _link.Dispose();
        _process.CloseInputAndDispose(ExitTimeout);
    }

    private async Task AwaitGreetingAsync(CancellationToken cancellation)
    {
        while (await _link.ReceiveAsync(cancellation) is { } line)
        {
            if (!line.StartsWith(LinkProtocol.Greeting, StringComparison.Ordinal))
            {
                _process.KeepOutput(line);
                continue;
            }

            string version = PlainText.Of(line[LinkProtocol.Greeting.Length..].Trim());
            if (version != LinkProtocol.Version)
                throw new CompareException($"--LoadVia '{_command}' reaches tcpkv {version}, and this is {LinkProtocol.Version}. Install the same version on both.");
            return;
        }
        throw await LostAsync($"No tcpkv {LinkProtocol.Version} answered (give its path there as --LoadTool)", cancellation);
    }

    private async Task<CompareException> LostAsync(string what, CancellationToken cancellation)
    {
        string how = await _process.WaitForExitAsync(ExitTimeout, cancellation) ? $"it exited with status {_process.ExitCode}" : "it has gone silent";
        return new CompareException($"--LoadVia '{_command}': {what}: {how}. {_process.LastLines(ShownLines)}".Trim());
    }
}

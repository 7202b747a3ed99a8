using System.Net;
using System.Net.Sockets;
using System.Text;
using Spectre.Console;
using Spectre.Console.Cli;
using TcpKv.Cli.Load;
using TcpKv.Cli.Load.Scripts;
using TcpKv.Client;

namespace TcpKv.Cli.Record;

/// <summary><c>tcpkv record</c>: relays a real client to a real server, and writes what they said as a script.</summary>
internal sealed class RecordCommand(IAnsiConsole console) : AsyncCommand<RecordSettings>
{
    private const int MaxConnections = 64;

    private static readonly TimeSpan ConnectTimeout = TimeSpan.FromSeconds(10);

    /// <summary>A client that connects again within this time, as a short shell script does, is still being recorded.</summary>
    private static readonly TimeSpan IdleTimeout = TimeSpan.FromSeconds(1);

    private readonly TextWriter _output = console.Profile.Out.Writer;
    private readonly List<Transcript> _transcripts = [];

    private bool HasRecorded => _transcripts.Exists(transcript => transcript.ToExchanges().Count > 0);

    public override async Task<int> ExecuteAsync(CommandContext context, RecordSettings settings, CancellationToken cancellationToken)
    {
        ServerAddress server = Flag.Parse(nameof(settings.To), () => ServerAddress.Parse(settings.To));
        JsonReport.RequireWritable(settings.Output, nameof(settings.Output));
        using TcpListener listener = Listen(settings.Port);
        _output.WriteLine($"Relaying {listener.LocalEndpoint} to {server}. Run your client against the first; Ctrl+C ends the recording.");
        if (!settings.NoReplay)
            _output.WriteLine("Afterwards the steps that open a connection, such as a login, are sent once more as a check. --NoReplay turns that off.");
        await RelayClientsAsync(listener, server, settings.KeepGoing, cancellationToken);

        var draft = new ScriptDraft(_transcripts, settings.Unique);
        bool isFile = SaveForOwner(settings.Output, draft.ToJson());
        _output.WriteLine($"Wrote {settings.Output}: {draft.Summary}.");
        foreach (string note in draft.Notes)
            _output.WriteLine($"Note: {note}");

        string[] problems = [.. draft.Problems, .. isFile ? ReplayCheck.ProblemsOfFile(settings.Output) : []];
        if (problems.Length == 0 && draft.HasConnectSteps && !settings.NoReplay)
            problems = await ReplayCheck.ProblemsOfConnectingAsync(new Script(settings.Output, draft.ToJson()), server);
        return problems.Length == 0 ? ExitCodes.Success : throw new CliException($"The script won't replay as it is. {string.Join(' ', problems)}");
    }

    /// <summary>A script holds whatever passwords the client sent. Gives false for a device, such as /dev/stdout, whose mode isn't ours to change.</summary>
    private static bool SaveForOwner(string path, string script)
    {
        const UnixFileMode OwnerOnly = UnixFileMode.UserRead | UnixFileMode.UserWrite;
        var options = new FileStreamOptions { Mode = FileMode.Create, Access = FileAccess.Write };
        if (!OperatingSystem.IsWindows())
            options.UnixCreateMode = OwnerOnly;
        using var file = new FileStream(path, options);

        // Only a real file keeps a byte. One that was there before still has its old mode.
        file.Write(Encoding.UTF8.GetBytes(script[..1]));
        file.Flush();
        bool isFile = file is { CanSeek: true, Length: 1 };
        if (isFile && !OperatingSystem.IsWindows())
            File.SetUnixFileMode(file.SafeFileHandle, OwnerOnly);
        file.Write(Encoding.UTF8.GetBytes(script[1..]));
        return isFile;
    }

    private static TcpListener Listen(int port)
    {
        var listener = new TcpListener(IPAddress.Loopback, port);
        try
        {
            listener.Start();
            return listener;
        }
        catch (SocketException error)
        {
            listener.Dispose();
            throw new CliException($"Can't listen on 127.0.0.1:{port}: {error.Message}.");
        }
    }

    private static async Task RelayAsync(Socket client, ServerAddress address, Transcript transcript, CancellationToken cancellation)
    {
        using (client)
        {
            var connector = new Connector(address, new KeyValueClientOptions { ConnectTimeout = ConnectTimeout });
            await using var connection = (NetworkStream)await connector.ConnectAsync(cancellation);
            Socket server = connection.Socket;
            await Task.WhenAll(
                ForwardAsync(client, server, transcript, isFromServer: false, cancellation),
                ForwardAsync(server, client, transcript, isFromServer: true, cancellation));
        }
    }

    private static async Task ForwardAsync(Socket from, Socket to, Transcript transcript, bool isFromServer, CancellationToken cancellation)
    {
        byte[] buffer = new byte[64 * 1024];
        try
        {
            while (await from.ReceiveAsync(buffer, cancellation) is > 0 and int count)
            {
                // The bytes are recorded before they are passed on, so that their answer can't be recorded first.
                transcript.Add(buffer.AsSpan(0, count), isFromServer);
                await to.SendAsync(buffer.AsMemory(0, count), cancellation);
            }
            transcript.RecordClose(isFromServer);
            to.Shutdown(SocketShutdown.Send);
        }
        catch (Exception error) when (error is SocketException or ObjectDisposedException or OperationCanceledException)
        {
            transcript.RecordClose(isFromServer: false);
            to.Close();
        }
    }

    private async Task RelayClientsAsync(TcpListener listener, ServerAddress server, bool keepsGoing, CancellationToken cancellation)
    {
        using var ending = CancellationTokenSource.CreateLinkedTokenSource(cancellation);
        List<Task> relays = [];
        try
        {
            Task<Socket> next = listener.AcceptSocketAsync(ending.Token).AsTask();
            while (_transcripts.Count < MaxConnections || relays.Count > 0)
            {
                bool mayEnd = !keepsGoing && relays.Count == 0 && HasRecorded;
                Task idle = Task.Delay(mayEnd ? IdleTimeout : Timeout.InfiniteTimeSpan, ending.Token);
                Task ended = await Task.WhenAny([_transcripts.Count < MaxConnections ? next : idle, idle, .. relays]);
                await ended;
                if (ended == idle)
                    return;
                if (relays.Remove(ended))
                    continue;

                _transcripts.Add(new Transcript());
                relays.Add(RelayAsync(await next, server, _transcripts[^1], ending.Token));
                next = listener.AcceptSocketAsync(ending.Token).AsTask();
            }
        }
        catch (OperationCanceledException) when (cancellation.IsCancellationRequested)
        {
            // What was said so far is the recording.
        }
        catch (TcpKvConnectionException error) when (HasRecorded)
        {
            _output.WriteLine($"{error.Message} The recording ends here.");
        }
        finally
        {
            await ending.CancelAsync();
        }
    }
}

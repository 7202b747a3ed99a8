using System.Threading.Channels;

namespace TcpKv.Cli.Load.Remote;

/// <summary>Lines over a pair of streams, with a keep-alive in both directions. One caller at a time may receive.</summary>
internal sealed class LineLink : IDisposable
{
    // One request or reply is on its way at a time. The rest is room for a login banner.
    private const int MaxWaitingLines = 1000;

    private readonly TextWriter _output;
    private readonly Channel<string> _lines = Channel.CreateBounded<string>(MaxWaitingLines);
    private readonly CancellationTokenSource _lost = new();
    private readonly Timer _keepAlive;

    /// <param name="input">The other end's lines.</param>
    /// <param name="output">This end's lines.</param>
    /// <param name="firstLineTimeout">How long the first line may take.</param>
    public LineLink(Stream input, Stream output, TimeSpan firstLineTimeout)
    {
        _output = TextWriter.Synchronized(new StreamWriter(output) { AutoFlush = true, NewLine = "\n" });
        _lost.CancelAfter(firstLineTimeout);
        _lost.Token.Register(() => _lines.Writer.TryComplete());
        new Thread(() => ReadLines(input)) { IsBackground = true, Name = "Link" }.Start();
        _keepAlive = new Timer(_ => Send(""), null, LinkProtocol.KeepAliveInterval, LinkProtocol.KeepAliveInterval);
    }

    /// <summary>Cancelled once the other end has closed, or has been silent for too long.</summary>
    public CancellationToken Lost => _lost.Token;

    public void Send(string line)
    {
        try
        {
            _output.WriteLine(line);
        }
        catch (Exception error) when (error is IOException or ObjectDisposedException)
        {
            // The reader notices the end of the link, once it has read the other end's last lines.
        }
    }

    /// <summary>Null once the link is lost.</summary>
    public async Task<string?> ReceiveAsync(CancellationToken cancellation) =>
        await _lines.Reader.WaitToReadAsync(cancellation) && _lines.Reader.TryRead(out string? line) ? line : null;

    public void Dispose()
    {
        _keepAlive.Dispose();
        _lost.Cancel();
    }

    private void ReadLines(Stream input)
    {
        try
        {
            using var reader = new StreamReader(input);
            while (reader.ReadLine() is { } line && (line == "" || _lines.Writer.TryWrite(line)))
                _lost.CancelAfter(LinkProtocol.IdleTimeout);
        }
        catch (Exception error) when (error is IOException or ObjectDisposedException)
        {
            // A failed read ends the link, just as the end of the stream does.
        }
        _lost.Cancel();
    }
}

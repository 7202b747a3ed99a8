using System.Globalization;
using System.Net;
using System.Net.Sockets;
using System.Text;
using TcpKv.Wire;

namespace TcpKv.Cli.Compare;

/// <summary>KV clients that arrive together, each write and read a key once, and stay connected until the crowd is disposed.</summary>
/// <param name="server">The KV port.</param>
/// <param name="keyBytes">The size of each key, which is also its value.</param>
internal sealed class Crowd(IPEndPoint server, int keyBytes) : IDisposable
{
    /// <summary>Longer than the system's first two retries of a connect that found the listen queue full.</summary>
    private static readonly TimeSpan ReplyTimeout = TimeSpan.FromSeconds(4);

    private readonly List<Socket> _sockets = [];

    /// <summary>Returns once every client has its replies, or none has been served for a while.</summary>
    /// <param name="count">How many clients arrive.</param>
    /// <param name="keys">How many different keys they use.</param>
    /// <param name="cancellation">Ends the wait.</param>
    /// <returns>How many clients were not served.</returns>
    public async Task<int> ArriveAsync(int count, int keys, CancellationToken cancellation)
    {
        using var waiting = CancellationTokenSource.CreateLinkedTokenSource(cancellation);
        waiting.CancelAfter(ReplyTimeout);
        bool[] served = await Task.WhenAll(Enumerable.Range(0, count).Select(client => VisitAsync(KeyOf(client % keys), waiting)));
        cancellation.ThrowIfCancellationRequested();
        return served.Count(wasServed => !wasServed);
    }

    public void Dispose() => _sockets.ForEach(socket => socket.Dispose());

    private byte[] KeyOf(int number) => Encoding.ASCII.GetBytes(number.ToString(CultureInfo.InvariantCulture).PadLeft(keyBytes, '~'));

    private async Task<bool> VisitAsync(byte[] key, CancellationTokenSource waiting)
    {
        // Closing with a reset leaves no port in TIME_WAIT, of which a few rounds would otherwise run out.
        var socket = new Socket(server.AddressFamily, SocketType.Stream, ProtocolType.Tcp) { NoDelay = true, LingerState = new(true, 0) };
        _sockets.Add(socket);
        byte[] request = new byte[KvFrame.MaxRequestBytes];
        try
        {
            await socket.ConnectAsync(server, waiting.Token);
            await ExchangeAsync(socket, request.AsMemory(0, KvFrame.FormatWrite(request, key, key)), key, waiting.Token);
            await ExchangeAsync(socket, request.AsMemory(0, KvFrame.FormatRead(request, key)), key, waiting.Token);
            waiting.CancelAfter(ReplyTimeout);
            return true;
        }
        catch (OperationCanceledException)
        {
            return false;
        }
    }

    private static async Task ExchangeAsync(Socket socket, ReadOnlyMemory<byte> request, byte[] expected, CancellationToken cancellation)
    {
        await socket.SendAsync(request, cancellation);
        byte[] input = new byte[KvFrame.MaxReplyBytes];
        for (int filled = 0; !HoldsReply(input.AsSpan(0, filled), expected);)
        {
            int received = await socket.ReceiveAsync(input.AsMemory(filled), cancellation);
            filled += received > 0 ? received : throw new ContenderException("The server closed a connection before it replied.");
        }
    }

    private static bool HoldsReply(ReadOnlySpan<byte> input, byte[] expected) => KvFrame.ParseReply(input, out KvReply reply) switch
    {
        KvFrameStatus.Incomplete => false,
        KvFrameStatus.Complete when reply.IsError => throw new ContenderException($"The server refused: {Encoding.UTF8.GetString(reply.Payload)}"),
        KvFrameStatus.Complete when reply.Payload.SequenceEqual(expected) => true,
        _ => throw new ContenderException("The server gave a wrong reply."),
    };
}

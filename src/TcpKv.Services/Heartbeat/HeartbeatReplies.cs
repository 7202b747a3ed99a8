using System.Globalization;
using System.Text;
using TcpKv.Engine;

namespace TcpKv.Services.Heartbeat;

/// <summary>Writes the heartbeat port's HTTP replies. Any thread may call it.</summary>
internal sealed class HeartbeatReplies(TimeProvider time)
{
    private volatile DateHeader _date = new(time.GetUtcNow());

    public static ReadOnlySpan<byte> Continue => "HTTP/1.1 100 Continue\r\n\r\n"u8;

    public void WriteNoContent(bool staysOpen, bool isHttp10, ref Outbox outbox)
    {
        ReadOnlySpan<byte> start = (staysOpen, isHttp10) switch
        {
            (false, _) => "HTTP/1.1 204 No Content\r\nConnection: close\r\n"u8,
            (true, true) => "HTTP/1.1 204 No Content\r\nConnection: keep-alive\r\n"u8,
            (true, false) => "HTTP/1.1 204 No Content\r\n"u8,
        };
        WriteHead(start, ref outbox);
    }

    public void WriteRefusal(Refusal refusal, bool withBody, ref Outbox outbox)
    {
        WriteHead(refusal.HeadStart, ref outbox);
        if (withBody)
            outbox.Write(refusal.Body);
    }

    private void WriteHead(ReadOnlySpan<byte> start, ref Outbox outbox)
    {
        // Threads may race to replace the cached header. Whichever wins, each reply has the second that its own thread saw.
        DateTimeOffset now = time.GetUtcNow();
        DateHeader date = _date;
        if (!date.Covers(now))
            _date = date = new DateHeader(now);

        int length = start.Length + date.HeadEnd.Length;
        Span<byte> head = outbox.GetSpan(length);
        start.CopyTo(head);
        date.HeadEnd.CopyTo(head[start.Length..]);
        outbox.Advance(length);
    }

    private sealed class DateHeader(DateTimeOffset time)
    {
        private readonly long _second = time.ToUnixTimeSeconds();

        /// <summary>The header, and the empty line that ends a head.</summary>
        public byte[] HeadEnd { get; } = Encoding.ASCII.GetBytes($"Date: {time.ToString("R", CultureInfo.InvariantCulture)}\r\n\r\n");

        public bool Covers(DateTimeOffset now) => now.ToUnixTimeSeconds() == _second;
    }
}

using System.Buffers;
using System.Net;
using System.Text;
using TcpKv.Cli.Load;

namespace TcpKv.Cli.Compare;

/// <summary>Many subscribers. The first one also sends a message, and sends the next as soon as all have received it.</summary>
internal sealed class FanOutLoop : ConnectionLoop<Connection>
{
    public const int MessageBytes = 64;

    private const int MaxConnectsAtOnce = 256;
    private const long ReplyTimeout = 10 * Clock.Second;

    private readonly Delivery _delivery;
    private string? _failure;

    public FanOutLoop(int subscribers)
        : this(subscribers, new Delivery())
    {
    }

    private FanOutLoop(int subscribers, Delivery delivery)
        : base([.. Enumerable.Range(0, subscribers).Select(slot => new Connection(slot, new Subscriber(delivery)))], SocketSet.Create(subscribers)) => _delivery = delivery;

    public void Join(IPEndPoint server, CancellationToken cancellation)
    {
        foreach (Connection[] wave in Connections.Chunk(MaxConnectsAtOnce))
        {
            _delivery.Pending += wave.Length;
            foreach (Connection connection in wave)
                Connect(connection, server.Serialize());
            WaitUntilDelivered(cancellation);
        }
    }

    /// <summary>Sends at least one message. The tally counts each delivery.</summary>
    public Tally Broadcast(TimeSpan duration, CancellationToken cancellation)
    {
        Tally = new Tally();
        long endAt = Clock.Now + Clock.FromSeconds(duration.TotalSeconds);
        do
        {
            _delivery.Begin(Connections.Length);
            Output.Write(_delivery.Message);
            Send(Connections[0]);
            WaitUntilDelivered(cancellation);
        }
        while (Clock.Now < endAt);
        return Tally;
    }

    protected override void OnReady(Connection connection, long now)
    {
    }

    protected override void OnFailed(Connection connection, ErrorKind kind, string message) => _failure ??= $"{kind}: {message}";

    private void WaitUntilDelivered(CancellationToken cancellation)
    {
        for (long giveUpAt = Clock.Now + ReplyTimeout; _delivery.Pending > 0; Poll(giveUpAt))
        {
            cancellation.ThrowIfCancellationRequested();
            if (_failure is not null || Clock.Now > giveUpAt)
                throw new ContenderException(_failure ?? $"{_delivery.Pending:N0} connections got nothing within {Clock.ToSeconds(ReplyTimeout)} s.");
        }
    }

    /// <summary>The message that is on its way. The first is the server's greeting.</summary>
    private sealed class Delivery
    {
        public byte[] Message { get; private set; } = "\n"u8.ToArray();

        public long Number { get; private set; }

        public long SentAt { get; private set; }

        public int Pending { get; set; }

        public void Begin(int subscribers)
        {
            Number++;
            Message = Encoding.ASCII.GetBytes($"{Number}\n".PadLeft(MessageBytes, '.'));
            SentAt = Clock.Now;
            Pending = subscribers;
        }
    }

    private sealed class Subscriber(Delivery delivery) : Conversation
    {
        public override IEnumerable<(long DueAt, int Count)> Unanswered => [];

        public override void WriteRequests(ArrayBufferWriter<byte> output, int count, long dueAt) => throw new NotSupportedException("A subscriber asks nothing.");

        public override int ReadReplies(ReadOnlySpan<byte> input, long now, Tally tally)
        {
            if (Replies > delivery.Number)
                throw Unrequested();
            if (!delivery.Message.AsSpan().StartsWith(input))
                throw WrongValue(delivery.Message, input);
            if (input.Length < delivery.Message.Length)
                return 0;

            tally.Answer(delivery.SentAt, now);
            delivery.Pending--;
            InFlight++;
            Retire();
            return input.Length;
        }
    }
}

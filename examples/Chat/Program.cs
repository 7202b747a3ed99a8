// A chat room: every line that a client sends goes to all the others. Try it with `nc 127.0.0.1 7100`.
using System.Collections.Concurrent;
using System.Text;
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using TcpKv.Engine;

var builder = Host.CreateApplicationBuilder(args);
builder.Services.AddSingleton<Room>();
builder.Services.AddTcpServer().Listen<Member>(builder.Configuration.GetValue("Port", 7100), new() { Name = "Chat", MaxFrameBytes = 4096 });
builder.Build().Run();

internal sealed class Room
{
    private readonly ConcurrentDictionary<Member, ConnectionHandle> _members = new();
    private int _guests;

    public string Join(Member member, ConnectionHandle connection)
    {
        _members[member] = connection;
        return $"guest{Interlocked.Increment(ref _guests)}";
    }

    public void Leave(Member member) => _members.TryRemove(member, out _);

    public void Tell(Member speaker, string line)
    {
        // Control characters would let one member drive the others' terminals.
        byte[] bytes = Encoding.UTF8.GetBytes(string.Concat(line.Where(letter => !char.IsControl(letter))) + "\n");
        foreach (var (member, connection) in _members)
        {
            // TrySend never blocks: a member who falls too far behind is disconnected.
            if (member != speaker) connection.TrySend(bytes);
        }
    }
}

internal sealed class Member(Room room) : FramedHandler(Framing.Lines)
{
    private string _name = "";

    public override void OnConnect(ref Outbox outbox)
    {
        _name = room.Join(this, outbox.Connection);
        WriteFrame(Encoding.UTF8.GetBytes($"* you are {_name}"), ref outbox);
        room.Tell(this, $"* {_name} joined");
    }

    protected override void OnFrame(ReadOnlySpan<byte> payload, ref Outbox outbox) =>
        room.Tell(this, $"{_name}: {Encoding.UTF8.GetString(payload)}");

    public override void OnClose(CloseInfo info)
    {
        room.Leave(this);
        room.Tell(this, $"* {_name} left");
    }
}

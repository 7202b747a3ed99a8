using TcpKv.Services.Hosting;

namespace TcpKv.Services.Tests.Hosting;

public sealed class MemoryReturnTests
{
    [Fact]
    public void Garbage_is_collected_once_a_crowd_has_been_gone_for_a_while()
    {
        long heldBytes = 100 << 20;
        int collections = 0;
        using var memoryReturn = new MemoryReturn(takePeak: () => heldBytes, collect: () => collections++);

        Assert.Equal(0, CollectionsAfter(seconds: 60));
        heldBytes = 0;
        Assert.Equal(0, CollectionsAfter(seconds: 5));
        Assert.Equal(1, CollectionsAfter(seconds: 10));
        Assert.Equal(1, CollectionsAfter(seconds: 600));

        int CollectionsAfter(int seconds)
        {
            for (int passed = 0; passed < seconds; passed++)
                memoryReturn.OnSecond();
            return collections;
        }
    }
}

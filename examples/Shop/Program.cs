// An ordinary ASP.NET Core app that has never heard of TcpKv, to try the comparison on:
//   tcpkv compare --App out/Shop --Url /products/7
//   tcpkv compare --App out/Shop --Url /orders --Body examples/Shop/order.json --Rate 3000
// With --BlockEvery 8000, one order in that many blocks its thread for 250 ms, as a synchronous call to a slow service does.
var builder = WebApplication.CreateBuilder(args);
builder.Logging.AddFilter("Microsoft.AspNetCore", LogLevel.Warning);

int? blockEvery = builder.Configuration.GetValue<int?>("BlockEvery");
long lastOrder = 0;

var app = builder.Build();
app.MapGet("/products/{id:int}", (int id) => new Product(id, $"Product {id}", PriceOf(id)));
app.MapPost("/orders", (Order order) =>
{
    long number = Interlocked.Increment(ref lastOrder);
    if (number % blockEvery == 0) Thread.Sleep(250);
    return Results.Created($"/orders/{number}", new Receipt(number, order.Quantity * PriceOf(order.Product)));
});
app.Run();

static decimal PriceOf(int product) => 4.5m + (product % 20);

internal sealed record Product(int Id, string Name, decimal Price);

internal sealed record Order(int Product, int Quantity);

internal sealed record Receipt(long Number, decimal Total);
